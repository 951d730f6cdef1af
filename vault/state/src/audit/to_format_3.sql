-- From format 2. The head gains a digest of all control records up to it, so that none can be deleted or edited unnoticed.
-- It is NULL until the next record with a MAC is written.
ALTER TABLE head ADD COLUMN controls BLOB;

-- Arguments: the title, the text, the seconds to wait, and the buttons. Prints the button that was pressed.
-- A text that must be in no argument comes on standard input.
on run arguments
	set labels to items 4 thru -1 of arguments
	set limit to (item 3 of arguments) as integer
	set shown to item 2 of arguments
	if shown is "" then
		try
			set shown to read "/dev/stdin" as «class utf8»
		end try
	end if
	try
		with timeout of (limit + 5) seconds
			set answer to display dialog shown with title (item 1 of arguments) buttons labels default button "Deny" cancel button "Deny" with icon caution giving up after limit
		end timeout
	on error number -128
		return "Deny"
	end try
	if gave up of answer then return "Deny"
	return button returned of answer
end run

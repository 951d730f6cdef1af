//! Placeholders: random for each run, and shaped as keys are, since programs check that.

use ring::rand::{SecureRandom, SystemRandom};

/// Each row has a part of a variable's name, how that service's keys start, and how many characters follow.
const SHAPES: [(&str, &str, usize); 16] = [
    ("ANTHROPIC", "sk-ant-api03-", 95),
    ("OPENAI", "sk-proj-", 48),
    ("GITHUB", "ghp_", 36),
    ("GH_", "ghp_", 36),
    ("GITLAB", "glpat-", 20),
    ("ACCESS_KEY_ID", "AKIA", 16),
    // Never `sk_test_`, which would tell a program that nothing it does is real.
    ("STRIPE", "sk_live_", 32),
    ("SLACK", "xoxb-", 48),
    ("NOTION", "ntn_", 46),
    ("LINEAR", "lin_api_", 40),
    ("NPM", "npm_", 36),
    ("HF_", "hf_", 34),
    ("GOOGLE", "AIza", 35),
    ("GEMINI", "AIza", 35),
    ("DD_API_KEY", "", 32),
    // Libraries read the bot's number from it.
    ("TELEGRAM", "1000000000:", 35),
];
/// The length of Gitea's and Cloudflare's tokens, and of AWS's secret keys.
const USUAL_LENGTH: usize = 40;

pub fn for_variable(name: &str) -> String {
    let name = name.to_ascii_uppercase();
    match SHAPES.iter().find(|(mark, ..)| name.contains(mark)) {
        Some((_, "AKIA", length)) => format!("AKIA{}", random_hex(*length).to_ascii_uppercase()),
        Some((_, start, length)) => format!("{start}{}", random_hex(*length)),
        None => plain(),
    }
}

pub fn plain() -> String {
    random_hex(USUAL_LENGTH)
}

pub fn random_hex(digits: usize) -> String {
    let mut bytes = vec![0; digits.div_ceil(2)];
    SystemRandom::new().fill(&mut bytes).expect("the system gives random bytes");
    hex::encode(bytes)[..digits].to_owned()
}

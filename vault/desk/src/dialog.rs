//! A prompt as a native dialog. The text goes in as data, and Return, Esc and the time limit all deny.

use std::path::Path;
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use protocol::prompt::{Choice, Prompt};
use tokio::io::AsyncWriteExt;

use super::screen::{Press, Screen, TextArea, rows_of};

// Fixed places, since an agent can set PATH to a program that always approves.
const OSASCRIPT: &str = "/usr/bin/osascript";
const POWERSHELL: &str = "/mnt/c/Windows/System32/WindowsPowerShell/v1.0/powershell.exe";
const ZENITY: [&str; 3] = ["/usr/bin/zenity", "/usr/local/bin/zenity", "/run/current-system/sw/bin/zenity"];

/// All that a dialog inherits. Other variables, such as ZENITY_CANCEL and GTK_MODULES, could change its answer.
const INHERITED: [&str; 7] =
    ["HOME", "DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "XDG_RUNTIME_DIR", "WSL_INTEROP", "WSL_DISTRO_NAME"];

/// What a dialog that does not scroll shows on a small screen.
const ZENITY_AREA: TextArea = TextArea { columns: 76, rows: 8 };
const MACOS_AREA: TextArea = TextArea { columns: 50, rows: 20 };

pub enum Dialog {
    MacOs,
    Windows,
    Zenity {
        program: &'static str,
        /// The variables that name the display, if the client did not pass any on.
        display: Vec<(&'static str, String)>,
    },
}

impl Dialog {
    pub fn find() -> Option<Self> {
        let exists = |path: &str| Path::new(path).exists();
        if cfg!(target_os = "macos") {
            return exists(OSASCRIPT).then_some(Self::MacOs);
        }
        if exists(POWERSHELL) {
            return Some(Self::Windows);
        }
        let program = ZENITY.into_iter().find(|path| exists(path))?;
        Some(Self::Zenity { program, display: display_variables()? })
    }

    pub async fn ask(&self, prompt: &Prompt, seconds: u64) -> Result<Choice> {
        let screens = match self {
            Self::MacOs => Screen::pages(prompt, MACOS_AREA),
            Self::Windows | Self::Zenity { .. } => vec![Screen::whole(prompt)],
        };
        for screen in screens {
            if let Press::Choice(choice) = self.show(&screen, seconds).await? {
                return Ok(choice);
            }
        }
        Ok(Choice::Deny)
    }

    async fn show(&self, screen: &Screen, seconds: u64) -> Result<Press> {
        let (mut command, input) = self.command(screen, seconds);
        sandbox::spawn::ends_with_us(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()));
        let mut child =
            tokio::process::Command::from(command).kill_on_drop(true).spawn().context("cannot start the dialog")?;
        let mut stdin = child.stdin.take().context("the dialog has no input")?;
        let written = stdin.write_all(input.as_bytes()).await;
        drop(stdin);
        let press = self.read_press(screen, &child.wait_with_output().await?)?;
        ensure!(written.is_ok() || press == Press::DENY, "the dialog did not take the whole text");
        Ok(press)
    }

    /// The program, and what to write to its standard input. A confidential text is never an argument.
    fn command(&self, screen: &Screen, seconds: u64) -> (Command, String) {
        let mut command = Command::new(match self {
            Self::MacOs => OSASCRIPT,
            Self::Windows => POWERSHELL,
            Self::Zenity { program, .. } => program,
        });
        command
            .env_clear()
            .env("LC_ALL", "C.UTF-8")
            .envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        let labels: Vec<&str> = screen.buttons.iter().map(|(_, label)| label.as_str()).collect();
        // A little past the vault's own limit, so that the vault reports a time-out and not a denial.
        let seconds = seconds + 2;
        let mut input = String::new();
        match self {
            Self::MacOs => {
                let mut body = screen.body.clone();
                if screen.is_confidential {
                    input = std::mem::take(&mut body);
                }
                command.args(["-e", include_str!("dialog.applescript"), &screen.title, &body, &seconds.to_string()]);
                command.args(labels);
            }
            Self::Windows => {
                let script: Vec<u8> = include_str!("dialog.ps1").encode_utf16().flat_map(u16::to_le_bytes).collect();
                command.args(["-NoProfile", "-NonInteractive", "-EncodedCommand", &STANDARD.encode(script)]);
                let body = screen.body.replace('\n', "\r\n");
                let prompt =
                    serde_json::json!({"title": screen.title, "body": body, "buttons": labels, "seconds": seconds});
                input = STANDARD.encode(prompt.to_string());
            }
            Self::Zenity { display, .. } => {
                command.envs(display.iter().cloned());
                let text = format!("{}\n\n{}", screen.title, broken_into_lines(&screen.body));
                if screen.fits(ZENITY_AREA) && !screen.is_confidential {
                    command.args([
                        "--question",
                        "--no-markup",
                        "--default-cancel",
                        "--width=640",
                        &format!("--text={text}"),
                    ]);
                } else {
                    // Until the box is ticked, Return approves nothing.
                    command.args(["--text-info", "--checkbox=I have read all of it", "--width=720", "--height=520"]);
                    input = text;
                }
                command.args(["--title=mcp-warden", "--ok-label=Approve", "--cancel-label=Deny"]);
                command.arg(format!("--timeout={seconds}"));
                command.args(labels.get(2).map(|window| format!("--extra-button={window}")));
            }
        }
        (command, input)
    }

    fn read_press(&self, screen: &Screen, output: &Output) -> Result<Press> {
        let stdout = String::from_utf8_lossy(&output.stdout);
        let stderr = String::from_utf8_lossy(&output.stderr);
        if let Some((press, _)) = screen.buttons.iter().find(|(_, label)| label == stdout.trim()) {
            return Ok(*press);
        }
        match (self, output.status.code()) {
            (Self::Zenity { .. }, Some(0)) => Ok(Press::Choice(Choice::Approve)),
            // 1 is Cancel and 5 is the time limit. Only its message tells a zenity with no display from Cancel.
            (Self::Zenity { .. }, Some(1 | 5)) if !stderr.contains("open display") => Ok(Press::DENY),
            _ => bail!("the dialog failed ({}): {}", output.status, stderr.trim()),
        }
    }
}

/// What zenity needs to find the display. `None` if there is no display.
fn display_variables() -> Option<Vec<(&'static str, String)>> {
    if ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| std::env::var_os(name).is_some_and(|value| !value.is_empty())) {
        return Some(Vec::new());
    }
    let runtime = format!("/run/user/{}", nix::unistd::geteuid());
    if Path::new(&runtime).join("wayland-0").exists() {
        return Some(vec![("WAYLAND_DISPLAY", "wayland-0".to_owned()), ("XDG_RUNTIME_DIR", runtime)]);
    }
    let may_connect = std::env::home_dir()?.join(".Xauthority").exists() && Path::new("/tmp/.X11-unix/X0").exists();
    may_connect.then(|| vec![("DISPLAY", ":0".to_owned())])
}

/// zenity never breaks inside a word, so a long URL would push the buttons off the screen.
fn broken_into_lines(body: &str) -> String {
    let lines: Vec<String> = body.lines().map(|line| rows_of(line, ZENITY_AREA.columns).join("\n    ↳ ")).collect();
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::ExitStatus;

    use super::*;

    const HOSTILE: &str = "\" & (do shell script \"id\") & '; Start-Process calc; '$(id)";

    #[test]
    fn agent_text_is_never_part_of_a_script() {
        let prompt = Screen::whole(&Prompt::new("mcp-warden: allow?").field("Request", HOSTILE));
        let (command, _) = Dialog::MacOs.command(&prompt, 60);
        let arguments: Vec<_> = command.get_args().map(|argument| argument.to_str().unwrap()).collect();
        assert_eq!(arguments[1], include_str!("dialog.applescript"));
        assert_eq!(arguments[2..], ["mcp-warden: allow?", &format!("Request: {HOSTILE}"), "62", "Approve", "Deny"]);

        let (command, input) = Dialog::Windows.command(&prompt, 60);
        assert!(command.get_args().eq(Dialog::Windows.command(&Screen::whole(&Prompt::new("other")), 1).0.get_args()));
        let sent: serde_json::Value = serde_json::from_slice(&STANDARD.decode(input).unwrap()).unwrap();
        assert_eq!(sent["body"], format!("Request: {HOSTILE}"));
    }

    #[test]
    fn a_confidential_text_is_in_no_argument() {
        let screen = Screen::whole(&Prompt::new("t").field("Passphrase", "hush").confidential());
        for dialog in [Dialog::MacOs, Dialog::Windows, Dialog::Zenity { program: "zenity", display: Vec::new() }] {
            let (command, input) = dialog.command(&screen, 60);
            assert!(!input.is_empty() && !format!("{command:?}").contains("hush"));
        }
    }

    #[test]
    fn only_a_button_that_was_offered_approves() {
        let press_for = |text: &str| {
            let output = Output { status: ExitStatus::from_raw(0), stdout: text.into(), stderr: Vec::new() };
            Dialog::MacOs.read_press(&Screen::whole(&Prompt::new("t")), &output).ok()
        };
        assert_eq!(
            ["Approve\n", "Deny\n", "", "Approve for 5m"].map(press_for),
            [Some(Press::Choice(Choice::Approve)), Some(Press::DENY), None, None]
        );
    }
}

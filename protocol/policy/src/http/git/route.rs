//! The requests of git's smart HTTP protocol and of git-lfs, told by their method and URL.

use percent_encoding::percent_decode_str;

#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
pub struct GitRoute {
    /// The repository's path, without `.git`.
    pub repository: String,
    pub step: GitStep,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
pub enum GitStep {
    ListToFetch,
    Fetch,
    ListToPush,
    Push,
    /// The body of a batch request says whether it is for downloads or uploads.
    LfsBatch,
    LfsDownload,
    LfsUpload,
}

const GIT_PATH_PARTS: [&str; 5] = ["git-upload-pack", "git-receive-pack", "/info/refs", "/info/lfs", "/gitlab-lfs"];

impl GitRoute {
    /// `target` is a path with its query. Only the spelling that git itself uses has a route.
    pub fn of(method: &str, target: &str) -> Option<Self> {
        let (place, step) = git_step(method, target).or_else(|| lfs_step(method, target))?;
        let place = place.strip_prefix('/')?;
        let repository = place.strip_suffix(".git").unwrap_or(place);
        is_repository(repository).then(|| Self { repository: repository.to_owned(), step })
    }

    /// Whether a server might hand this path, as it is sent, to git.
    pub fn could_be_at(path: &str) -> bool {
        Self::is_suggested_by(&decoded_twice(path))
    }

    /// Whether a server might take this path and query, as they are sent, for a step of a push.
    pub fn could_be_push(target: &str) -> bool {
        decoded_twice(target).contains("git-receive-pack")
    }

    /// Whether a server might hand this path, which is decoded, to git.
    pub(crate) fn is_suggested_by(path: &str) -> bool {
        let path = path.to_uppercase().to_lowercase();
        GIT_PATH_PARTS.iter().any(|mark| path.contains(mark))
    }
}

impl GitStep {
    /// The only content type that the step's body may have.
    pub(crate) fn content_type(self) -> Option<&'static str> {
        match self {
            Self::Fetch => Some("application/x-git-upload-pack-request"),
            Self::Push => Some("application/x-git-receive-pack-request"),
            Self::LfsBatch => Some("application/vnd.git-lfs+json"),
            Self::ListToFetch | Self::ListToPush | Self::LfsDownload | Self::LfsUpload => None,
        }
    }
}

/// The text in lower case and decoded twice, as by a reverse proxy and then by the server behind it.
fn decoded_twice(sent: &str) -> String {
    let once = percent_decode_str(sent).decode_utf8_lossy();
    percent_decode_str(&once).decode_utf8_lossy().to_lowercase()
}

fn git_step<'a>(method: &str, target: &'a str) -> Option<(&'a str, GitStep)> {
    let steps = [
        ("GET", "/info/refs?service=git-upload-pack", GitStep::ListToFetch),
        ("GET", "/info/refs?service=git-receive-pack", GitStep::ListToPush),
        ("POST", "/git-upload-pack", GitStep::Fetch),
        ("POST", "/git-receive-pack", GitStep::Push),
    ];
    let mut of_this_method = steps.into_iter().filter(|(own_method, ..)| *own_method == method);
    of_this_method.find_map(|(_, ending, step)| Some((target.strip_suffix(ending)?, step)))
}

fn lfs_step<'a>(method: &str, target: &'a str) -> Option<(&'a str, GitStep)> {
    let (place, rest) = target.split_once("/info/lfs/").or_else(|| target.split_once("/gitlab-lfs/"))?;
    let is_object = |id: &str| id.len() == 64 && id.bytes().all(|digit| digit.is_ascii_hexdigit());
    let is_size = |size: &str| size.bytes().all(|digit| digit.is_ascii_digit());
    let step = match (method, &rest.split('/').collect::<Vec<_>>()[..]) {
        ("POST", ["objects", "batch"]) => GitStep::LfsBatch,
        ("GET", ["objects", id]) if is_object(id) => GitStep::LfsDownload,
        ("PUT", ["objects", id, size]) if is_object(id) && is_size(size) => GitStep::LfsUpload,
        ("POST", ["verify"] | ["locks", "verify"]) => GitStep::LfsUpload,
        _ => return None,
    };
    place.ends_with(".git").then_some((place, step))
}

/// A wide pattern must not reach a forge's API or pages, whose paths can end as git's do.
fn is_repository(name: &str) -> bool {
    let is_plain =
        name.replace("%20", "_").bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/._-~+@".contains(&byte));
    let name = name.to_ascii_lowercase();
    let is_name = |segment: &str| !segment.is_empty() && segment != "-" && !segment.ends_with(".git");
    is_plain && !name.starts_with("api/") && name.split('/').all(is_name)
}

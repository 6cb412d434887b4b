use std::fmt::{self, Display};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, where, and what the user can do about it.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Error {
    pub message: String,
    /// `file` or `file:line`.
    pub place: Option<String>,
    pub hint: Option<String>,
}

/// Something that the user should know of, but that stops nothing.
pub type Warning = Error;

impl Error {
    pub fn new(message: impl Display) -> Self {
        Self { message: message.to_string(), place: None, hint: None }
    }

    pub fn hint(mut self, hint: impl Display) -> Self {
        self.hint = Some(hint.to_string());
        self
    }

    pub fn at(mut self, file: impl Display, line: Option<usize>) -> Self {
        self.place = Some(match line {
            Some(line) => format!("{file}:{line}"),
            None => file.to_string(),
        });
        self
    }

    /// Says what was being done, keeping the place and the hint.
    pub fn during(mut self, action: impl Display) -> Self {
        self.message = format!("{action}: {}", self.message);
        self
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Some(place) => write!(f, "{place}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for Error {}

/// Turns another library's error into ours.
pub trait Context<T> {
    /// The message becomes `"{action}: {error}"`.
    fn context(self, action: impl Display) -> Result<T>;
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn context(self, action: impl Display) -> Result<T> {
        self.map_err(|error| Error::new(error).during(action))
    }
}

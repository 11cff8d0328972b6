//! `--output`, as kubectl has it.

use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Json,
    Yaml,
    Wide,
}

#[derive(Clone, Copy, clap::Args)]
pub struct Formatting {
    /// Print JSON or YAML, or a table with all of its columns
    #[arg(long, short, value_name = "FORMAT")]
    output: Option<Format>,
}

impl Formatting {
    /// The data, or else what `text` makes of it, given whether to be wide.
    pub fn print(self, data: &impl Serialize, text: impl FnOnce(bool) -> String) -> anyhow::Result<String> {
        Ok(match self.output {
            Some(Format::Json) => serde_json::to_string_pretty(data)? + "\n",
            Some(Format::Yaml) => serde_saphyr::to_string(data)?,
            format => text(format.is_some()),
        })
    }

    /// Whether people will read it.
    pub fn is_text(self) -> bool {
        self.output.is_none_or(|format| format == Format::Wide)
    }

    /// Whether it is JSON.
    pub fn is_json(self) -> bool {
        self.output == Some(Format::Json)
    }

    /// What goes between one printing and the next.
    pub fn separator(self) -> &'static str {
        if self.output == Some(Format::Yaml) { "---\n" } else { "\n" }
    }
}

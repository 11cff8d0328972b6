//! Files that are gzipped if their names say so.

use std::io::Write;
use std::path::Path;

use flate2::write::GzEncoder;

/// Writes to the file that has, or is to have, this path.
pub fn write_as_named(
    path: &Path,
    file: &mut impl Write,
    write: impl FnOnce(&mut dyn Write) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    if path.extension().is_none_or(|extension| extension != "gz") {
        return write(file);
    }
    let mut packed = GzEncoder::new(file, flate2::Compression::fast());
    write(&mut packed)?;
    Ok(packed.try_finish()?)
}

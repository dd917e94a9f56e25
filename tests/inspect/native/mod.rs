//! Tests whose guests are built here, from `guests/`.

mod costs;
mod crashes;
mod debug_files;
mod everyday;
mod frames;
mod manual;
mod remote;
mod screen;
mod stepping;

use tempfile::TempDir;

use crate::shell;

/// A folder that holds `./guest`, built from `source` by the words of `compiler`.
fn build(source: &str, compiler: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    shell(
        &folder,
        &format!(r#"cp "$REPOSITORY/tests/inspect/native/guests/{source}" . && {compiler} {source} -o guest"#),
    )
    .succeeded();
    folder
}

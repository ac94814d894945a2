//! Builds the recorder, which the binary embeds, as a shared library with no dependencies.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=src/recorder");
    let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()));
    rustc.args([
        "src/recorder/lib.rs",
        "--crate-name=dbg_gpu_recorder",
        "--crate-type=cdylib",
        "--edition=2024",
    ]);
    // It unwinds, so that a panic can be caught before it reaches the target; and it is never unloaded.
    rustc.args(["-Copt-level=3", "-Clto", "-Cstrip=symbols", "-Cpanic=unwind", "-Clink-arg=-Wl,-z,nodelete"]);
    rustc.arg("--target").arg(env::var("TARGET")?);
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    rustc.arg("-o").arg(PathBuf::from(env::var("OUT_DIR")?).join("recorder.so"));
    if rustc.status()?.success() { Ok(()) } else { Err("the recorder did not build".into()) }
}

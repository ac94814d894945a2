//! The `dbg` binary.

fn main() -> std::process::ExitCode {
    dbg_gpu::run()
}

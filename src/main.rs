//! The `work-package` program.

fn main() -> std::process::ExitCode {
    work_package::cli::main()
}

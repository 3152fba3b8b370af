//! The `ondelete` binary.

fn main() -> std::process::ExitCode {
    ondelete::main()
}

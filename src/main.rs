fn main() -> std::process::ExitCode {
    ondelete::main()
}

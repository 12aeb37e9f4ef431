fn main() -> std::process::ExitCode {
    unsnag::main()
}

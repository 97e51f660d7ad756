"""The parts of bench/compare. They start servers with the tests' `support` package."""

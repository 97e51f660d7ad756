"""What the black-box tests and the benchmarks share: servers, a remoting client, waiting."""

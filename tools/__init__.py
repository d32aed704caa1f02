"""Development scripts: the benchmark, the survey, the formula fuzzer and the search for hard cases."""

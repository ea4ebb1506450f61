"""The promises that hold for every call, and the fuzzer."""

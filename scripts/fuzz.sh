#!/bin/sh
# Runs each fuzzer for the given time, such as 5m.
set -eu
for file in $(git grep -l '^func Fuzz' -- '*_test.go'); do
  for fuzzer in $(sed -n 's/^func \(Fuzz[A-Za-z0-9]*\).*/\1/p' "$file"); do
    echo "$fuzzer in $(dirname "$file")"
    # Minimizing each new input would take most of the time.
    go test "./$(dirname "$file")" -run '^$' -fuzz "^$fuzzer\$" -fuzztime "$1" -fuzzminimizetime 1x
  done
done

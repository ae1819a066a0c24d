#!/bin/sh
# Breaks the writer in one way at a time, and checks that the simulation notices.
# The broken file is laid over the build; the source is not touched.
set -eu
seeds=200
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# mutant NAME FILE SED-SCRIPT COMPLAINT
mutant() {
  sed "$3" "$2" >"$work/mutant.go"
  if cmp -s "$2" "$work/mutant.go"; then
    echo "$1: the edit no longer applies to $2" >&2
    exit 1
  fi
  printf '{"Replace":{"%s":"%s"}}' "$PWD/$2" "$work/mutant.go" >"$work/overlay.json"
  go test -overlay "$work/overlay.json" -c -o "$work/simulation" ./writer
  # A process for each seed: a broken writer may deadlock, which ends the whole process.
  caught=0
  for seed in $(seq 0 $((seeds - 1))); do
    "$work/simulation" -test.run "^TestSimulation\$/^$seed\$" -test.timeout 1m -seeds "$seeds" >"$work/log" 2>&1 || true
    if grep -q "$4" "$work/log"; then
      caught=$((caught + 1))
    fi
  done
  echo "$1: caught in $caught of $seeds seeds ($4)"
  [ "$caught" -gt 0 ]
}

mutant "no queue for a series" writer/scheduler.go \
  's/if tail == nil {/if true {/' 'a series went out of order'
mutant "no partial retry" writer/returned.go \
  's/p.lastFailure, again = v.cause, append(again, p)/s.end(p.end(Dropped, v.cause))/' 'a savable point was lost'
mutant "a partial failure taken for success" writer/returned.go \
  's/case c.err == nil:/case c.err == nil || c.reply.Partial:/' 'a written point is not stored'
mutant "no doubt after a lost reply" writer/point.go \
  's/if p.unsure && (/if false \&\& (/' 'a stored point was called'

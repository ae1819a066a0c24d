#!/bin/sh
# Breaks the writer or the totals in one way at a time, and checks that a simulation notices.
# The broken file is laid over the build; the source is not touched.
set -eu
seeds=600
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
  go test -overlay "$work/overlay.json" -vet off -c -o "$work/simulation" "$package"
  # Each seed has its own process, because a broken writer may deadlock, which ends the process.
  for seed in $(seq 0 $((seeds - 1))); do
    "$work/simulation" -test.run "^$test\$/^$seed\$" -test.timeout 1m -seeds "$seeds" >"$work/log" 2>&1 || true
    if grep -q "$4" "$work/log"; then
      echo "$1: caught by seed $seed ($4)"
      return
    fi
  done
  echo "$1: not caught in $seeds seeds" >&2
  exit 1
}

package=./writer test=TestSimulation scheduler=writer/internal/scheduler
mutant "no queue for a series" $scheduler/queue.go \
  's/; tail == nil {/; true {/' 'a series went out of order'
mutant "no partial retry" $scheduler/reply.go \
  's/o.MaybeStored; o.Retry {/o.MaybeStored; false {/' 'a savable point was lost'
mutant "a partial failure taken for success" $scheduler/reply.go \
  's/case c.err == nil:/case c.err == nil || c.reply.Partial:/' 'a written point is not stored'
mutant "no doubt after a lost reply" $scheduler/outcome.go \
  's/if p.MaybeStored {/if false {/' 'a stored point was called'
mutant "every loss called unknown" $scheduler/outcome.go \
  's/if p.MaybeStored {/if true {/' 'no call can have stored'
mutant "a refusal of the caller ends a spooled point" $scheduler/reply.go \
  's/case s.cfg.Policy.Durable && /case false \&\& /' 'a savable point was lost'
mutant "the host's clock ends a spooled point" $scheduler/age.go \
  's/if waited < maxSpoolWait {/if false {/; s/now = p.Checked.End + waited.Microseconds()/now = s.rulesNow/' 'a savable point was lost'
mutant "a poison series is not isolated" $scheduler/backoff.go \
  's/splits = c.splitsAfter(attempts)/splits = 0/' 'a savable point was lost'
mutant "stuck projects take all of the memory" writer/internal/budget/budget.go \
  's/room.least = 1 - own.Items/room.least = 0/' 'a healthy project had to wait'
mutant "a late point is not sorted in" $scheduler/queue.go \
  's/for before != nil && /for false \&\& /' 'a late point did not take its place'
mutant "a late point on disk is not sorted in" $scheduler/turn.go \
  's/if !p.retimed && s.olderOnDisk/if false \&\& s.olderOnDisk/' 'a late point did not take its place'
mutant "a point overtakes those that the index has no room for" $scheduler/backlog.go \
  's/return found && oldest < end/return false \&\& found \&\& oldest < end/' 'a series went out of order'

package=./internal/relay test=TestConservation totals=internal/pipeline/totals seeds=30
mutant "workers overwrite each other" $totals/counter.go \
  's/case ch.isReset && t.canReset(p, ch.from):/case ch.isReset:/; s/c.start = ch.from; c.lastEnd != 0 {/c.start = ch.from; false {/' 'a point was erased'
mutant "the state is kept in memory only" internal/pipeline/pipeline.go \
  's/state.New(cfg.SpoolDir != "")/state.New(false)/' 'a false count\|a count is missing'
mutant "a resent delta counts again" $totals/delta.go \
  's/p.resent = true/p.resent = false/' 'a false count'
mutant "a baseline counts whole" $totals/stream.go \
  's/case !hasStart(p), p.Start <= c.forgotten,/case !hasStart(p) \&\& c.total.form == noValue:\n\t\treturn false\n\tcase !hasStart(p):\n\t\treturn true\n\tcase p.Start <= c.forgotten,/' 'a false count'
mutant "an up-down delta forgets its sum" $totals/level.go \
  's/sum.form == noValue ||/true ||/' 'the level is wrong'
mutant "a new set of labels of an old worker is a baseline" $totals/stream.go \
  's/return isYoung(p) || t.heardBefore(p).*/return isYoung(p)/' 'a count is missing'

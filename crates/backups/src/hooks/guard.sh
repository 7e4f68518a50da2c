#!/bin/sh
# Holds a pod, and thaws it whatever becomes of Holdkeeper. It writes no file.
#
#   guard SECONDS COUNT BEFORE... AFTER...    COUNT is the number of words in BEFORE
#   guard SECONDS session COMMAND...
#
# It reads the lines "go" and "release", and reports on standard error:
#
#   started       nothing runs before "go", so an exec that arrives late holds nothing
#   ready         BEFORE has succeeded; a session says this itself, on standard output
#   failed CODE   BEFORE has failed
#   released      the line "release" came before the timer
#   expired       the timer came first
#   aborted       a signal or the end of standard input came first
#   ended CODE    AFTER or the session has exited
#
# It waits for each process that it starts. PostgreSQL, as process 1, takes an orphan that is killed
# for a crash of its own.

seconds=$1 count=$2
shift 2
trap '' HUP PIPE USR2
exec 3<&0 4>&2 </dev/null 2>/dev/null
command -v sleep >/dev/null || exit 127
# A session is ended through the process group, which runc and crun make for each exec.
[ "$count" != session ] || kill -0 -$$ || exit 127

say() {
  echo "holdkeeper: $*" >&4
}

# It reads in a child, since `wait` is the one command that a signal interrupts in every shell.
await_line() {
  [ -z "$cause" ] || return
  { read -r line && [ "$line" = "$1" ]; } <&3 &
  wait $! && [ -z "$cause" ] && return
  kill -KILL $!
  wait $!
  return 1
}

before() {
  left=$count total=$#
  for word; do
    [ "$left" -le 0 ] || set -- "$@" "$word"
    left=$((left - 1))
  done
  shift "$total"
  exec "$@"
}

after() {
  shift "$count"
  (exec "$@") >/dev/null 3<&- 4>&-
}

# Once the timer has fired, each `wait` lasts a second at most.
run_pair() {
  before "$@" >/dev/null 3<&- 4>&- &
  child=$! stuck=
  wait $child
  code=$?
  if [ -n "$cause" ]; then
    kill -TERM -$$ || kill -TERM $child
    wait $child
    kill -KILL $child && wait $child
    kill -0 $child && stuck=yes
  elif [ $code = 0 ]; then
    say ready
    await_line release && cause=released
    : "${cause:=aborted}"
  else
    say "failed $code"
  fi
  [ -z "$cause" ] || say "$cause"
  # A process that writes to what it has frozen cannot be killed until that is thawed.
  if [ -n "$stuck" ]; then
    after "$@"
    while kill -0 $child; do wait $child; done
  fi
  after "$@"
  say "ended $?"
}

run_session() {
  {
    trap - USR2
    read -r line <&3 && [ "$line" = release ] && say released && echo release
  } | {
    trap : TERM
    (exec "$@") 3<&- 4>&-
    say "ended $?"
  } &
  child=$!
  wait $child
  [ -n "$cause" ] || return
  say "$cause"
  # This ends only the reader, and so closes the session's standard input.
  kill -USR2 -$$
  for signal in 0 TERM KILL; do
    wait $child
    ! kill -0 $child || kill -$signal -$$
  done
}

cause=
trap 'cause=expired' ALRM
trap ': "${cause:=aborted}"' INT TERM
# The alarm repeats, since one that comes just before a `wait` does not interrupt it.
(
  trap '' INT TERM
  trap 'kill -KILL $!; wait; exit 0' USR1
  sleep "$seconds" &
  wait
  while kill -ALRM $$; do
    sleep 1 &
    wait
  done
) >/dev/null 3<&- 4>&- &
timer=$!

say started
if ! await_line go; then
  say "${cause:-aborted}"
elif [ "$count" = session ]; then
  run_session "$@"
else
  run_pair "$@"
fi
kill -USR1 $timer
wait $timer
exit 0

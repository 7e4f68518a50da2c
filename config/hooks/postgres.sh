#!/bin/sh
# A session that keeps PostgreSQL 15 or later in backup mode across the cut, and prints the
# backup_label. A restore needs that label and a WAL archive: see docs/hooks.md.
#
# The arguments go to psql. A password belongs in the container's PGPASSWORD.

# A refused login then fails at once. The pipe below would wait for the release.
psql --no-psqlrc --no-password "$@" --command '' </dev/null || exit

{
  printf '%s\n' "SELECT 'holdkeeper: ready' FROM pg_backup_start('holdkeeper', fast => true);"
  read -r _ && printf '%s\n' 'SELECT labelfile FROM pg_backup_stop();'
} | psql --no-psqlrc --no-password --quiet --no-align --tuples-only --set ON_ERROR_STOP=1 "$@"

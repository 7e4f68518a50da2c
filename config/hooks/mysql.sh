#!/bin/sh
# A session that blocks writes to MariaDB or MySQL across the cut. The lock ends with the connection.
#
# The arguments go to the client. A password belongs in the container's MYSQL_PWD, or in a file
# that --defaults-extra-file names.

client=$(command -v mariadb || command -v mysql) || exit
# A refused login then fails at once. The pipe below would wait for the release.
"$client" "$@" --execute 'DO 1' </dev/null || exit

{
  # While the lock waits for a long query, it already blocks every writer.
  echo 'SET SESSION lock_wait_timeout = 10;'
  echo 'FLUSH TABLES WITH READ LOCK;'
  echo "SELECT 'holdkeeper: ready';"
  read -r _
  # This fails if the connection, and so the lock, was lost meanwhile.
  echo 'UNLOCK TABLES;'
} | "$client" "$@" --batch --skip-column-names --unbuffered --skip-reconnect

#!/bin/sh
# Runs PostgreSQL on the volume at /data, and creates the database on the first start. WAL_DIR puts
# its log elsewhere.
set -eu

if [ ! -d /data/pg ]; then
  # Under another name until it is whole, so that an interrupted start leaves no half database.
  rm -rf /data/new ${WAL_DIR:+"$WAL_DIR"}
  initdb --pgdata=/data/new --auth=trust --no-sync --no-instructions ${WAL_DIR:+"--waldir=$WAL_DIR"}
  echo 'host all all all trust' >>/data/new/pg_hba.conf
  sync --file-system /data ${WAL_DIR:+"$WAL_DIR"}
  mv /data/new /data/pg
  sync --file-system /data
fi
exec postgres -D /data/pg -c listen_addresses='*' -c unix_socket_directories= -c shared_buffers=16MB

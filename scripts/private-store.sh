# shellcheck shell=bash
# Sourced by the scripts that build an image.

# use_private_store FOLDER: keeps buildah's images there, and out of the user's own store.
use_private_store() {
  export CONTAINERS_STORAGE_CONF=$1/storage.conf
  printf '[storage]\ndriver = "vfs"\ngraphroot = "%s"\nrunroot = "%s"\n' "$1/store" "$1/run" \
    >"$CONTAINERS_STORAGE_CONF"
}

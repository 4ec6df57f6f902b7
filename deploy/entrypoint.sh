#!/bin/sh
# Numba will not read a cache that it cannot write to, so the compiled kernels are copied out of the image.
set -eu
mkdir -p "$NUMBA_CACHE_DIR"
cp -R /opt/betastream/kernels/. "$NUMBA_CACHE_DIR"
exec betastream "$@"

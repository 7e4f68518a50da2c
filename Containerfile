# The minimal image. `make image` builds a statically linked binary and puts it in the context.
FROM scratch
LABEL org.opencontainers.image.title="holdkeeper" org.opencontainers.image.licenses="Apache-2.0"
COPY holdkeeper /usr/bin/holdkeeper
COPY LICENSE /usr/share/licenses/holdkeeper/LICENSE
ENV PATH=/usr/bin
# One heap for all threads, and large buffers outside it, so that memory which is freed is used again.
ENV GLIBC_TUNABLES=glibc.malloc.arena_max=1:glibc.malloc.mmap_threshold=65536
USER 65532:65532
ENTRYPOINT ["/usr/bin/holdkeeper"]

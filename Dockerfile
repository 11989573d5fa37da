FROM node:24.22.3-bookworm-slim AS base
WORKDIR /app

FROM base AS build
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY tsconfig.json ./
COPY scripts scripts
COPY src src
RUN npm run build && npm prune --omit=dev --ignore-scripts --no-audit --no-fund

FROM base
COPY package.json LICENSE ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
RUN ln -s /app/dist/cli/main.js /usr/local/bin/tailspan && install -d -o node -g node /data

# A container's own loopback is out of everyone's reach. Publish these ports on the host's instead.
# Node 24's larger young heap would add half to the memory of an open stream.
ENV NODE_ENV=production \
    NODE_OPTIONS=--max-semi-space-size=16 \
    TAILSPAN_LISTEN=0.0.0.0:4080 \
    TAILSPAN_ADMIN=0.0.0.0:9464 \
    TAILSPAN_LOG_DIR=/data
EXPOSE 4080 9464

# The image's "node" user, by number so that Kubernetes can tell that it is not root.
USER 1000:1000
HEALTHCHECK --interval=10s --timeout=5s --start-period=20s \
    CMD ["node", "-e", "fetch('http://127.0.0.1:' + process.env.TAILSPAN_ADMIN.split(':').pop() + '/healthz').then((reply) => process.exit(reply.ok ? 0 : 1), () => process.exit(1))"]
ENTRYPOINT ["tailspan"]
CMD ["serve", "--quiet"]

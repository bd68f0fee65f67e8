FROM node:24.16.0-bookworm-slim AS base

FROM base AS build
WORKDIR /opt/countersign
# All of the source comes first, because `npm ci` also builds dist/.
COPY . .
RUN npm ci && npm prune --omit=dev --ignore-scripts

FROM base
# Temporal's native client trusts the system's certificates, not Node's.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates \
 && rm -rf /var/lib/apt/lists/*
WORKDIR /opt/countersign
COPY --from=build /opt/countersign/package.json ./
COPY --from=build /opt/countersign/node_modules node_modules
COPY --from=build /opt/countersign/migrations migrations
COPY --from=build /opt/countersign/dist dist

# A config in /srv/config finds 'countersign' one folder up.
RUN mkdir -p /srv/node_modules && ln -s /opt/countersign /srv/node_modules/countersign
WORKDIR /srv/config
COPY deploy/*.ts ./

ENV NODE_ENV=production
USER node
ENTRYPOINT ["node", "/opt/countersign/dist/cli/main.js"]
CMD ["worker"]

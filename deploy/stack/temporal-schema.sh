#!/bin/sh
# Brings Temporal's two databases to this release's schema. Safe to run again.
set -eu

upgrade() {
  temporal-sql-tool --database "$1" setup-schema --version 0.0
  temporal-sql-tool --database "$1" update-schema --schema-dir "$SCHEMA_DIR/$2/versioned"
}

upgrade temporal temporal
upgrade temporal_visibility visibility

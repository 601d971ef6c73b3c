#!/bin/sh
# Prints its argument as a slug for a URL.
printf '%s\n' "$1" | tr '[:upper:]' '[:lower:]' | sed 's/ /-/g'

#!/usr/bin/env bash
# Drafts release notes from the subjects of commits.
set -euo pipefail

since=$(git describe --tags --abbrev=0 2>/dev/null || true)
paths=()
while [ $# -gt 0 ]; do
	case $1 in
	--since) since=${2:?--since takes a tag or a commit} ;;
	--path) paths+=("${2:?--path takes a path}") ;;
	*) echo "usage: draft.sh [--since REF] [--path PATH]..." >&2 && exit 2 ;;
	esac
	shift 2
done

git log --no-merges --reverse --format='%s (%h)' --end-of-options "${since:+$since..}HEAD" -- ${paths[@]+"${paths[@]}"} | awk '
	{
		word = tolower($1)
		sub(/[(!:].*/, "", word)
		sub(/^[a-z]+(\([^)]*\))?!?: /, "")
		group = "Changed"
		if (word ~ /^(add(s|ed)?|feat|support)$/) group = "Added"
		if (word ~ /^(fix(es|ed)?|correct)$/) group = "Fixed"
		if (word ~ /^(remove[sd]?|drop|delete)$/) group = "Removed"
		notes[group] = notes[group] "- " $0 "\n"
	}
	END {
		if (NR == 0) print "No commits in that range."
		split("Added Fixed Removed Changed", groups, " ")
		for (i = 1; i <= 4; i++) if (groups[i] in notes) printf "## %s\n\n%s\n", groups[i], notes[groups[i]]
	}'

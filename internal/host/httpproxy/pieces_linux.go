package httpproxy

import (
	"strings"

	"github.com/cordon-run/cordon/internal/policy/mask"
)

const (
	// minPiece is too long to be guessed, or to occur by chance.
	minPiece = 12
	// maxPieces bounds the work for each long word of a value.
	maxPieces = 16
)

type span struct{ start, end int }

// piecesOf divides the random part of a value, so that an echo of only some of it is found too.
// The pieces do not overlap, and a match is never extended. Otherwise a command that knows some
// of a value could learn each next byte from whether an echo of its guess is replaced.
func piecesOf(value string) (pieces []span) {
	for start := len(mask.PublicStart(value)); start < len(value); {
		length := strings.IndexFunc(value[start:]+" ", endsWord)
		count := min(length/minPiece, maxPieces)
		if isEncodedJSON(value[start : start+length]) {
			count = 0
		}
		for i := range count {
			piece := span{start + i*length/count, start + (i+1)*length/count}
			if looksRandom(value[piece.start:piece.end]) {
				pieces = append(pieces, piece)
			}
		}
		start += length + 1
	}
	return pieces
}

// endsWord is true for what sets a token apart from a user's name or a host in the same value.
func endsWord(c rune) bool { return strings.ContainsRune(" .:@,;&?\"", c) }

// isEncodedJSON finds a token's header or claims, which other tokens share.
func isEncodedJSON(word string) bool {
	return strings.HasPrefix(word, "eyJ") || strings.Contains(word, "_eyJ")
}

// looksRandom is false for words, numbers and runs such as abcdef, which a download may well have.
func looksRandom(text string) bool {
	var steps, changes, letters, vowels int
	for i, c := range []byte(text) {
		if isLower(c | 0x20) {
			letters++
		}
		if strings.IndexByte("aeiouAEIOU", c) >= 0 {
			vowels++
		}
		if i > 0 && c-text[i-1] <= 1 {
			steps++
		}
		if i > 0 && changesKind(text[i-1], c) {
			changes++
		}
	}
	if 2*steps >= len(text) {
		return false
	}
	return 4*changes >= len(text) || 5*vowels < letters
}

// changesKind does not count a capital that starts a word.
func changesKind(a, b byte) bool {
	if isDigit(a) || isDigit(b) {
		return isLower(a|0x20) || isLower(b|0x20)
	}
	return isLower(a) && 'A' <= b && b <= 'Z'
}

func isLower(c byte) bool { return 'a' <= c && c <= 'z' }

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

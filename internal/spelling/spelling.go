// Package spelling finds the name that a misspelt word stands for.
package spelling

import "strings"

// Nearest returns the name of which word is most likely a misspelling, or "".
func Nearest(word string, names []string) string {
	const short = 5 // Up to this length, two edits make another word.
	best, limit := "", 2
	if len(word) <= short {
		limit = 1
	}
	word = strings.ToLower(word)
	for _, name := range names {
		if len(word) > len(name)+limit {
			continue
		}
		if d := distance(word, strings.ToLower(name)); d <= limit {
			best, limit = name, d-1
		}
	}
	return best
}

// distance counts the insertions, deletions, changes and swaps of neighbours
// that turn a into b.
func distance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			switch {
			case i == 0 || j == 0:
				d[i][j] = i + j
			case a[i-1] == b[j-1]:
				d[i][j] = d[i-1][j-1]
			default:
				d[i][j] = 1 + min(d[i-1][j], d[i][j-1], d[i-1][j-1])
				if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
					d[i][j] = min(d[i][j], 1+d[i-2][j-2])
				}
			}
		}
	}
	return d[len(a)][len(b)]
}

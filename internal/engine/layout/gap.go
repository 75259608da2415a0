package layout

import "strings"

// gapMark stands on both sides of a gap. No env value or argument can hold it, so a
// user's text is never taken for a gap.
const gapMark = "\x00"

// Gap returns what stands for status.podIP or status.podIPs until the sandbox runs.
func Gap(fieldPath string) string { return gapMark + fieldPath + gapMark }

// FillGaps replaces each gap with the value of its field.
func FillGaps(text string, value func(fieldPath string) string) string {
	if !strings.Contains(text, gapMark) {
		return text
	}
	pieces := strings.Split(text, gapMark)
	for i := 1; i < len(pieces); i += 2 {
		pieces[i] = value(pieces[i])
	}
	return strings.Join(pieces, "")
}

// ShowGaps writes each gap as $(status.podIP).
func ShowGaps(text string) string {
	return FillGaps(text, func(fieldPath string) string { return "$(" + fieldPath + ")" })
}

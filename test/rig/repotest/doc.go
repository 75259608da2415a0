// Package repotest has only tests, of the repository as a whole: its import rules, the
// purity of the pure packages, and the docs' samples and links.
package repotest

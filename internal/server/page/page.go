// Package page is the frame and style sheet of tsgate's HTML pages. A page is one
// file with no script, and it loads nothing.
package page

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
)

var (
	//go:embed page.html
	frame string
	//go:embed page.css
	sharedStyle string
)

// A Page renders values of type T.
type Page[T any] struct {
	style    string
	template func() *template.Template
}

// New returns a page. Its style is added to the shared style sheet; the page's
// policy forbids style attributes.
//
// The markup defines the templates "title" and "body", and may define "head". It can
// call funcs, the function "number" ([Number]), the template "chart" (of a [Chart])
// and the template "prose" (of a text with `code` spans).
func New[T any](markup, style string, funcs template.FuncMap) *Page[T] {
	p := &Page[T]{style: style}
	// Parsed at first use, so that no command pays for it at start.
	p.template = sync.OnceValue(func() *template.Template {
		t := template.New("page").Funcs(funcs).Funcs(template.FuncMap{
			"policy": p.policy,
			"style":  func() template.CSS { return template.CSS(sharedStyle + p.style) },
			"number": Number,
			"spans":  func(markdown string) []string { return strings.Split(markdown, "`") },
			"odd":    func(i int) bool { return i%2 == 1 },
		})
		return template.Must(template.Must(t.Parse(frame)).Parse(markup))
	})
	return p
}

// policy is the page's Content-Security-Policy: its own style sheet, and nothing else.
func (p *Page[T]) policy() string {
	// A checkout may have given the files CRLF, which a browser hashes as LF.
	sum := sha256.Sum256([]byte(strings.ReplaceAll(sharedStyle+p.style, "\r\n", "\n")))
	return "default-src 'none'; base-uri 'none'; form-action 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// Write renders the page.
func (p *Page[T]) Write(w io.Writer, value T) error { return p.template().Execute(w, value) }

// Serve answers an HTTP request with the page.
func (p *Page[T]) Serve(w http.ResponseWriter, value T) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", p.policy()+"; frame-ancestors 'none'")
	_ = p.Write(w, value) // fails only if the client has gone
}

// Number groups the digits of a count, as in 1,234.
func Number(n int) string {
	digits := strconv.Itoa(n)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

package payload

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tsgate/tsgate/internal/payload/internal/input"
)

// StdinName is the Name of the source that the path "-" stands for.
const StdinName = "<stdin>"

// A Source is a file or a stream. Source{Name: path} is the file at path.
type Source struct {
	Name   string
	stream io.Reader
}

// FromReader returns a source that can be read once. Its name picks the format as a file's does.
func FromReader(name string, r io.Reader) Source { return Source{Name: name, stream: r} }

var formatByExtension = map[string]Format{
	".json": JSON, ".jsonl": JSON, ".ndjson": JSON,
	".txtpb": Text, ".textproto": Text, ".textpb": Text, ".pbtxt": Text,
	".binpb": Binary, ".pb": Binary,
	".prom": Prometheus, ".om": Prometheus,
}

// Expand turns paths into sources. A path is a file, "-" for stdin, or a
// folder, which stands for the files of known extension below it, in sorted
// order and without hidden ones. A folder that has none is an error.
func Expand(paths []string, stdin io.Reader) ([]Source, error) {
	var sources []Source
	stdinTaken := false
	for _, path := range paths {
		if path == "-" {
			if stdinTaken {
				return nil, errors.New(`"-" is given twice, but standard input can be read only once`)
			}
			stdinTaken = true
			sources = append(sources, FromReader(StdinName, stdin))
			continue
		}
		info, err := os.Stat(path)
		if err != nil {
			return nil, readError(path, err)
		}
		if !info.IsDir() {
			sources = append(sources, Source{Name: path})
			continue
		}
		found, err := payloadsIn(path)
		if err != nil {
			return nil, err
		}
		sources = append(sources, found...)
	}
	return sources, nil
}

func payloadsIn(folder string) ([]Source, error) {
	var found []Source
	// The separator makes WalkDir enter a folder that is named by a symbolic link.
	root := folder + string(filepath.Separator)
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		hidden := path != root && strings.HasPrefix(entry.Name(), ".")
		switch {
		case err != nil:
			return readError(path, err)
		case hidden && entry.IsDir():
			return filepath.SkipDir
		case !hidden && !entry.IsDir() && formatOf(path) != Auto:
			found = append(found, Source{Name: path})
		}
		return nil
	})
	if err == nil && len(found) == 0 {
		err = fmt.Errorf("no payloads in %s: it has no .json, .jsonl, .txtpb or .binpb file, gzipped or not", folder)
	}
	return found, err
}

func readError(name string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot read %s: %w", name, err)
}

func formatOf(name string) Format {
	return formatByExtension[filepath.Ext(strings.TrimSuffix(strings.ToLower(name), ".gz"))]
}

func (s Source) resolve(format Format) Format {
	return cmp.Or(format, formatOf(s.Name), JSON)
}

// open returns the source's content: unpacked and, unless it is binary, as UTF-8.
func (s Source) open(format Format) (io.ReadCloser, error) {
	raw := io.NopCloser(s.stream)
	if s.stream == nil {
		file, err := os.Open(s.Name)
		if err != nil {
			return nil, readError(s.Name, err)
		}
		raw = file
	}
	buffered := bufio.NewReaderSize(raw, 64<<10)
	magic, err := buffered.Peek(2)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, errors.Join(readError(s.Name, err), raw.Close())
	}
	var content io.Reader = buffered
	if string(magic) == "\x1f\x8b" {
		content = &gunzipper{packed: meter{r: buffered}}
	}
	if formats[format].isText {
		// Nop leaves invalid UTF-8 as it is, for the validator to find.
		content = transform.NewReader(content, unicode.BOMOverride(transform.Nop))
	}
	return struct {
		io.Reader
		io.Closer
	}{content, raw}, nil
}

// A meter counts the bytes that it passes on, and remembers a failure to get them.
type meter struct {
	r      io.Reader
	n      int64
	failed bool
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.r.Read(p)
	m.n += int64(n)
	m.failed = err != nil && !errors.Is(err, io.EOF)
	return n, err
}

// Once past expansionGrace bytes, gzip may expand maxExpansion times. The same
// request over and over stays under 300; a run of one byte reaches 1,000.
const (
	maxExpansion   = 500
	expansionGrace = 16 << 20
)

// A gunzipper unpacks gzip within maxExpansion.
type gunzipper struct {
	packed   meter
	r        *gzip.Reader
	unpacked int64
}

func (g *gunzipper) Read(p []byte) (n int, err error) {
	if g.r == nil {
		g.r, err = gzip.NewReader(&g.packed)
	}
	if err == nil {
		n, err = g.r.Read(p)
	}
	g.unpacked += int64(n)
	switch {
	case g.unpacked > max(expansionGrace, g.packed.n*maxExpansion):
		err = input.ContentError(fmt.Sprintf("the gzip data expands more than %d times, which is the limit; unpack it first if it is genuine", maxExpansion))
	case err != nil && !errors.Is(err, io.EOF) && !g.packed.failed:
		err = input.ContentError("the gzip data is damaged or cut short: " + err.Error())
	}
	return n, err
}

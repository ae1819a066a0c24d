// Dist builds the release archives and their checksums. It is run by `make dist`,
// and is in Go so that it needs no tar, zip or sha256sum on the machine.
package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

func main() {
	version := flag.String("version", "devel", "the version to stamp in")
	out := flag.String("out", "dist", "the folder for the archives")
	targets := flag.String("targets", "linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64", "the systems to build for")
	flag.Parse()
	if err := run(*version, *out, strings.Fields(*targets)); err != nil {
		log.Fatal(err)
	}
}

func run(version, out string, targets []string) error {
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	var sums []byte
	for _, target := range targets {
		system, arch, _ := strings.Cut(target, "/")
		archive, extension, err := build(version, system, arch)
		if err != nil {
			return fmt.Errorf("%s: %w", target, err)
		}
		name := fmt.Sprintf("tsgate_%s_%s_%s%s", version, system, arch, extension)
		if err := os.WriteFile(filepath.Join(out, name), archive, 0o644); err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(archive), name)
		fmt.Println(filepath.Join(out, name))
	}
	return os.WriteFile(filepath.Join(out, "SHA256SUMS"), sums, 0o644)
}

func build(version, system, arch string) (archive []byte, extension string, err error) {
	dir, err := os.MkdirTemp("", "tsgate-dist-")
	if err != nil {
		return nil, "", err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	cmd := exec.Command("go", "build", "-trimpath", "-ldflags", "-s -w -X main.version="+version, "-o", dir, "./cmd/tsgate")
	cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+arch), os.Stderr
	if err := errors.Join(cmd.Run(), copyManual(dir, ".")); err != nil {
		return nil, "", err
	}

	var b bytes.Buffer
	if system == "windows" {
		err = pack(zip.NewWriter(&b), dir)
		return b.Bytes(), ".zip", err
	}
	compressed := gzip.NewWriter(&b)
	err = errors.Join(pack(tar.NewWriter(compressed), dir), compressed.Close())
	return b.Bytes(), ".tar.gz", err
}

// copyManual copies the manual, and the files that it links to, from the repository at root.
func copyManual(dir, root string) error {
	var errs []error
	for _, name := range []string{"README.md", "ARCHITECTURE.md", "CHANGELOG.md", "CONTRIBUTING.md"} {
		text, err := os.ReadFile(filepath.Join(root, name))
		errs = append(errs, err, os.WriteFile(filepath.Join(dir, name), text, 0o644))
	}
	for _, name := range []string{"deploy", "docs", "examples"} {
		errs = append(errs, os.CopyFS(filepath.Join(dir, name), os.DirFS(filepath.Join(root, name))))
	}
	return errors.Join(errs...)
}

type archiver interface {
	AddFS(fs.FS) error
	io.Closer
}

func pack(a archiver, dir string) error { return errors.Join(a.AddFS(os.DirFS(dir)), a.Close()) }

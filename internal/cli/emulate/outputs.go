package emulate

import (
	"errors"
	"os"
	"path/filepath"
)

// outputs are the files of a run. Each is nil if it was not asked for.
type outputs struct{ record, report *os.File }

// createOutputs creates both files at the start, so that a bad path does not waste a run.
func createOutputs(record, report string) (files outputs, err error) {
	if record != "" && report != "" && sameFile(record, report) {
		return files, errors.New("--record and --report name the same file")
	}
	if files.record, err = createOwnerOnly(record); err != nil {
		return files, err
	}
	if files.report, err = createOwnerOnly(report); err != nil {
		return files, errors.Join(err, files.close())
	}
	return files, nil
}

func (o outputs) close() (err error) {
	for _, file := range []*os.File{o.record, o.report} {
		if file != nil {
			err = errors.Join(err, file.Close())
		}
	}
	return err
}

// sameFile reports whether two paths, which need not exist, lead to one file.
func sameFile(a, b string) bool {
	same := func(a, b string) bool {
		infoA, errA := os.Stat(a)
		infoB, errB := os.Stat(b)
		return errA == nil && errB == nil && os.SameFile(infoA, infoB)
	}
	return same(a, b) || filepath.Base(a) == filepath.Base(b) && same(filepath.Dir(a), filepath.Dir(b))
}

// createOwnerOnly creates or empties a file that only its owner can read, because
// labels can hold anything. It returns nil for an empty path.
func createOwnerOnly(path string) (*os.File, error) {
	if path == "" {
		return nil, nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		if err := file.Chmod(0o600); err != nil {
			return nil, errors.Join(err, file.Close())
		}
	}
	return file, nil
}

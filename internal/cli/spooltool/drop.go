package spooltool

import (
	"errors"
	"fmt"
	"io"
	"maps"

	"github.com/tsgate/tsgate/internal/cli/terminal"
	"github.com/tsgate/tsgate/internal/pipeline/totals"
	"github.com/tsgate/tsgate/internal/spool"
	"github.com/tsgate/tsgate/internal/state"
)

// Drop deletes the waiting points of the selection's project. It first writes to out what it
// would delete, and goes on only if confirm returns nil.
func Drop(selection Selection, out io.Writer, confirm func() error) error {
	var dirs []string
	waiting := map[string]int{}
	err := selection.forEachFolder(func(f *folder) error {
		counts := f.pointsByProject()
		maps.Copy(waiting, counts)
		f.noteSamples(out)
		switch points := counts[selection.Project]; {
		case points > 0 && f.InUse:
			return inUseError(f.dir)
		case points > 0:
			dirs = append(dirs, f.dir)
			fmt.Fprintf(out, "%s has %s for %s.\n", terminal.Escape(f.dir), terminal.Count(points, "point"), selection.Project)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if len(dirs) == 0 {
		return noPointsError(selection.Project, waiting)
	}
	if err := confirm(); err != nil {
		return err
	}
	for _, dir := range dirs {
		points, err := dropFrom(dir, selection.Project, out)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "Dropped %s from %s.\n", terminal.Count(points, "point"), terminal.Escape(dir))
	}
	return nil
}

func inUseError(dir string) error {
	return fmt.Errorf("the spool %s is in use; stop its relay, drop the points, and start it again", dir)
}

func dropFrom(dir, project string, out io.Writer) (points int, err error) {
	store := state.New(true)
	s, contents, err := spool.Open(dir, spool.Options{Restore: func(record []byte) {
		_ = store.Restore(record) // the next relay reports a malformed record
	}})
	if errors.Is(err, spool.ErrInUse) {
		return 0, inUseError(dir)
	} else if err != nil {
		return 0, err
	}
	if contents.LostPoints > 0 { // only the first to open the spool is told
		fmt.Fprintf(out, "%s is damaged, and has lost %s.\n", terminal.Escape(dir), terminal.Count(contents.LostPoints, "point"))
	}
	// The records go first, since a full disk has no room for the change of state until then.
	for _, h := range contents.Records {
		if h.Project == project {
			s.Discard(h.ID)
			points += h.Points
		}
	}
	s.Compact()
	points += totals.DropHeld(store, project)
	s.Begin(spool.Commit{
		Records: func() ([]spool.Record, error) { return nil, nil }, State: store.Changes(),
		Stored: func(_ []spool.Header, failure error) { err = failure },
	})()
	return points, errors.Join(err, s.Close())
}

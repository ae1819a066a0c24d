package relay

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	relaystatus "github.com/tsgate/tsgate/internal/relay/status"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

// A disk is the files of a spool at one moment.
type disk map[string][]byte

func (r *rig) readDisk() disk {
	synctest.Wait()
	files, err := os.ReadDir(r.cfg.Writer.SpoolDir)
	require.NoError(r, err)
	d := disk{}
	for _, file := range files {
		d[file.Name()], err = os.ReadFile(filepath.Join(r.cfg.Writer.SpoolDir, file.Name()))
		require.NoError(r, err)
	}
	return d
}

// tornTowards returns the disk with a share of the bytes that a later one has appended.
func (d disk) tornTowards(later disk, share float64) disk {
	torn := disk{}
	for name, content := range d {
		appended := later[name][min(len(content), len(later[name])):]
		torn[name] = slices.Concat(content, appended[:int(share*float64(len(appended)))])
	}
	return torn
}

// cable returns an option for a relay's client, and a switch that cuts its calls off.
func cable() (option.ClientOption, *atomic.Bool) {
	cut := new(atomic.Bool)
	return option.WithGRPCDialOption(grpc.WithChainUnaryInterceptor(
		func(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, next grpc.UnaryInvoker, opts ...grpc.CallOption) error {
			if cut.Load() {
				return status.Error(codes.Unavailable, "the process is dead")
			}
			return next(ctx, method, req, reply, conn, opts...)
		})), cut
}

// crash ends the relay as SIGKILL would, and starts another on what the disk held. Nothing that
// the old relay does from now on reaches the service or the new relay.
func (r *rig) crash(left disk) {
	r.cut.Store(true)
	r.lostBefore = r.losses()
	r.stop()
	r.cfg.Writer.SpoolDir = r.TempDir()
	for name, content := range left {
		require.NoError(r, os.WriteFile(filepath.Join(r.cfg.Writer.SpoolDir, name), content, 0o600))
	}
	r.start()
}

// restart stops the relay cleanly, and starts another on its spool.
func (r *rig) restart() {
	r.stop()
	r.lostBefore = r.losses()
	r.start()
}

// losses returns what the rig's relays have reported as lost.
func (r *rig) losses() []relaystatus.RuleLosses {
	return slices.Concat(r.lostBefore, r.relay.Snapshot().Losses)
}

func (r *rig) lost() (points int64) {
	for _, loss := range r.losses() {
		points += loss.Points
	}
	return points
}

func TestWithoutASpoolAPointIsKeptUntilItIsTooOld(t *testing.T) {
	for outage, wantStored := range map[time.Duration]int{23 * time.Hour: 1, 26 * time.Hour: 0} {
		inRig(t, Config{}, func(r *rig) {
			r.cfg.Writer.SpoolDir = ""
			r.restart()
			r.fail("unavailable")
			require.NoError(r, r.write(fixture.Gauge(0, time.Now(), 1)))
			time.Sleep(outage)
			assert.EqualValues(r, 1-wantStored, r.lost(), outage)
			r.fail()
			assert.Equal(r, wantStored, r.stored(), outage)
		})
	}
}

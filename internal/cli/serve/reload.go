package serve

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/tsgate/tsgate/internal/relay"
)

// A reloader reads again what can change while the relay runs.
type reloader struct {
	o     *Options
	relay *relay.Relay
	// These are nil if their flags are not set.
	certificate *certificate
	rejects     *queuedRejects
}

// run reloads at each signal, until ctx ends.
func (l *reloader) run(ctx context.Context, hangUps <-chan os.Signal) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-hangUps:
		}
		// A log rotation must work though the settings are wrong.
		err := errors.Join(l.reloadSettings(), l.reopenRejects())
		l.relay.SetReloadError(err)
		if err != nil {
			l.o.log().Error("tsgate: the reload failed, so the old settings stay in force", slog.String("error", err.Error()))
		}
	}
}

// reloadSettings changes nothing until everything has been read.
func (l *reloader) reloadSettings() error {
	file, needRestart, err := l.o.Config.Reload()
	if err != nil {
		return err
	}
	tokens, err := l.o.readTokens()
	if err != nil {
		return err
	}
	if l.certificate != nil {
		var pair *tls.Certificate
		if pair, err = l.certificate.read(); err != nil {
			return err
		}
		l.certificate.set(pair)
	}
	l.relay.SetTokens(tokens)
	l.relay.SetTransforms(file.Transforms)

	l.o.log().Info("tsgate: settings reloaded", slog.Int("transforms", file.Transforms.Len()), slog.Int("tokens", len(tokens.Write)+len(tokens.Status)))
	if len(needRestart) > 0 {
		l.o.log().Warn("tsgate: these keys of --config have changed, and take effect only at a restart", slog.Any("keys", needRestart))
	}
	return nil
}

func (l *reloader) reopenRejects() error {
	if l.rejects == nil {
		return nil
	}
	if err := l.rejects.reopen(); err != nil {
		return fmt.Errorf("--rejects: %w", err)
	}
	return nil
}

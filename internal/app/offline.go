package app

import "log/slog"

// ServeData starts the embedded server of a data folder whose `sluice up` is
// not running, and no role. Close stops it.
func ServeData(data string, log *slog.Logger) (_ *App, err error) {
	a := &App{cfg: Config{Data: data, NATSListen: "127.0.0.1:0", Log: log}}
	err = a.lockData()
	if err == nil {
		_, err = a.startEmbedded()
	}
	if err != nil {
		a.Close()
		return nil, err
	}
	return a, nil
}

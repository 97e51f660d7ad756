package main

import (
	"log"
	"sync"

	"github.com/apache/rocketmq-client-go/v2/rlog"
)

// clientLog prints the client's warnings. It also counts rebalance notices by group, because the
// client reports them nowhere else.
type clientLog struct {
	lock    sync.Mutex
	notices map[any]int
}

func (l *clientLog) Info(text string, fields object) {
	if text == "receive broker's notification to consumer group" {
		l.lock.Lock()
		defer l.lock.Unlock()
		l.notices[fields[rlog.LogKeyConsumerGroup]]++
	}
}

func (l *clientLog) noticesFor(group string) int {
	l.lock.Lock()
	defer l.lock.Unlock()
	return l.notices[group]
}

func (*clientLog) Debug(string, object)               {}
func (*clientLog) Warning(text string, fields object) { log.Println(text, fields) }
func (*clientLog) Error(text string, fields object)   { log.Println(text, fields) }
func (*clientLog) Fatal(text string, fields object)   { log.Fatalln(text, fields) }
func (*clientLog) Level(string)                       {}
func (*clientLog) OutputPath(string) error            { return nil }

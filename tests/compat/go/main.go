// The driver lets the scenarios operate the official Go client; drivers.py describes the protocol.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/rlog"
)

const timeout = time.Minute

// request has the fields of every operation.
type request struct {
	ID   int
	Op   string
	Name string

	Role      string
	Namesrv   string
	Group     string
	Topic     string
	Tags      string
	SQL       string
	Codec     string
	Model     string
	Start     string
	Timestamp string
	Orderly   bool
	Trace     bool
	Retries   *int32
	Hurried   bool
	primitive.Credentials

	Mode     string
	Messages []outgoing
	Queue    *queue
	Offset   int64
	Count    int

	Body       []byte
	Properties map[string]string

	Broker  string
	Cluster string
	Read    int
	Write   int
	Perm    int
}

type object = map[string]any

// endpoint is a producer, consumer or admin with connections of its own.
type endpoint interface {
	perform(request) (any, error)
	close() error
}

type driver struct {
	endpoints sync.Map
	log       *clientLog
	replyLock sync.Mutex
	replies   *json.Encoder
}

func main() {
	d := &driver{log: &clientLog{notices: map[any]int{}}, replies: json.NewEncoder(os.Stdout)}
	os.Stdout = os.Stderr
	rlog.SetLogger(d.log)
	for requests := json.NewDecoder(os.Stdin); ; {
		var r request
		if err := requests.Decode(&r); errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			log.Fatal(err)
		}
		go d.serve(r)
	}
}

// The client gives response codes only as part of its error texts.
var responseCode = regexp.MustCompile(`(?i)code[:=] ?(\d+)`)

func (d *driver) serve(r request) {
	result, err := d.perform(r)
	reply := object{"id": r.ID, "result": result}
	if err != nil {
		reply["error"] = err.Error()
		if match := responseCode.FindStringSubmatch(err.Error()); match != nil {
			reply["code"], _ = strconv.Atoi(match[1])
		}
	}
	d.replyLock.Lock()
	defer d.replyLock.Unlock()
	if err := d.replies.Encode(reply); err != nil {
		log.Fatal(err)
	}
}

func (d *driver) perform(r request) (any, error) {
	if r.Op == "open" {
		opened, err := d.open(r)
		if err == nil {
			d.endpoints.Store(r.Name, opened)
		}
		return nil, err
	}
	found, ok := d.endpoints.Load(r.Name)
	if !ok {
		return nil, unknown(r.Name)
	}
	if r.Op == "close" {
		d.endpoints.Delete(r.Name)
		return nil, found.(endpoint).close()
	}
	if r.Op == "close_and_take" {
		d.endpoints.Delete(r.Name)
		if err := found.(endpoint).close(); err != nil {
			log.Println(err) // It could not reach its broker, and is closed all the same.
		}
		r.Op = "take"
	}
	return found.(endpoint).perform(r)
}

func (d *driver) open(r request) (endpoint, error) {
	switch r.Role {
	case "producer":
		return openSender(r)
	case "transactor":
		return openTransactor(r)
	case "push":
		return openPush(r, d.log)
	case "lite":
		return openLite(r, d.log)
	case "pull":
		return openPuller(r)
	case "admin":
		return openAdmin(r)
	}
	return nil, unknown(r.Role)
}

// resolver replaces the client's default, which looks for name servers on the internet.
func (r request) resolver() primitive.NsResolver {
	return primitive.NewPassthroughResolver(strings.Split(r.Namesrv, ";"))
}

func (r request) traceConfig() *primitive.TraceConfig {
	return &primitive.TraceConfig{Resolver: r.resolver(), Credentials: r.Credentials}
}

func unknown(name string) error {
	return fmt.Errorf("the driver knows no %q", name)
}

type queue struct {
	Topic  string `json:"topic"`
	Broker string `json:"broker"`
	ID     int    `json:"id"`
}

func queueOf(q *primitive.MessageQueue) queue {
	return queue{q.Topic, q.BrokerName, q.QueueId}
}

func (q queue) native() *primitive.MessageQueue {
	return &primitive.MessageQueue{Topic: q.Topic, BrokerName: q.Broker, QueueId: q.ID}
}

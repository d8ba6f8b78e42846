//go:build queues

package queues

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/drover-iot/drover/internal/dev/process"
	"github.com/drover-iot/drover/test/must"
	"github.com/drover-iot/drover/test/queueserver"
	"github.com/drover-iot/drover/test/stack"
)

// sqsServer is moto behind a proxy. The proxy fakes what moto cannot do: a cut, entries that fail, and refusals.
type sqsServer struct {
	t        testing.TB
	moto     string
	endpoint string
	api      *sqs.Client
	// one keeps requests apart, because moto's queues are not safe for threads.
	one sync.Mutex

	cut, failEntries atomic.Bool
}

const (
	sqsRegion = "eu-west-1"
	// A key's id is all that the proxy checks. The limited one may create no queue.
	sqsKey, sqsLimitedKey = password, "limited"
)

func startSQS(t testing.TB) *sqsServer {
	port := queueserver.FreePorts(t, 1)[0]
	s := &sqsServer{t: t, moto: "http://" + process.Address(port)}
	queueserver.Start(t, []string{"AWS_EC2_METADATA_DISABLED=true"}, queueserver.Installed(t, "MOTO_SERVER"), "-H", process.Host, "-p", strconv.Itoa(port))
	proxy := httptest.NewServer(s)
	t.Cleanup(proxy.Close)
	s.endpoint = proxy.URL
	s.api = sqs.New(sqs.Options{Region: sqsRegion, BaseEndpoint: &s.endpoint, Credentials: credentials.NewStaticCredentialsProvider(sqsKey, "secret", "")})
	eventually(t, func() error {
		_, err := s.api.ListQueues(t.Context(), &sqs.ListQueuesInput{})
		return err
	})
	return s
}

type document = map[string]any

func (s *sqsServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, key, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
	key, _, _ = strings.Cut(key, "/")
	action := strings.TrimPrefix(r.Header.Get("X-Amz-Target"), "AmazonSQS.")
	var request document
	if json.NewDecoder(r.Body).Decode(&request) != nil {
		panic(http.ErrAbortHandler)
	}
	status := http.StatusForbidden
	var answer document
	switch {
	case key != sqsKey && key != sqsLimitedKey:
		answer = document{"__type": "SignatureDoesNotMatch", "message": "the canonical request should have held " + key}
	case key == sqsLimitedKey && action == "CreateQueue":
		answer = document{"__type": "AccessDenied", "message": "not authorized to perform sqs:CreateQueue"}
	case action == "SendMessageBatch" && s.failEntries.Load():
		status, answer = s.failLastEntry(r, request)
	case action == "ReceiveMessage":
		status, answer = s.longPoll(r, request)
	default:
		status, answer = s.forward(r, request)
	}
	// After the work is done, which is the worse time for it.
	if s.cut.Load() {
		panic(http.ErrAbortHandler)
	}
	w.Header().Set("Content-Type", "application/x-amz-json-1.0")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(answer) // the client may have left
}

func (s *sqsServer) forward(original *http.Request, request document) (status int, answer document) {
	s.one.Lock()
	defer s.one.Unlock()
	body, _ := json.Marshal(request) // it came from JSON
	r, _ := http.NewRequest(http.MethodPost, s.moto, bytes.NewReader(body))
	r.Header = original.Header
	response, err := http.DefaultClient.Do(r)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	defer response.Body.Close()
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil && err != io.EOF {
		panic(http.ErrAbortHandler)
	}
	return response.StatusCode, answer
}

// longPoll waits here, so as not to hold moto.
func (s *sqsServer) longPoll(r *http.Request, request document) (int, document) {
	seconds, _ := request["WaitTimeSeconds"].(float64)
	request["WaitTimeSeconds"] = 0
	for end := time.Now().Add(time.Duration(seconds) * time.Second); ; time.Sleep(200 * time.Millisecond) {
		if r.Context().Err() != nil {
			panic(http.ErrAbortHandler)
		}
		status, answer := s.forward(r, request)
		if messages, _ := answer["Messages"].([]any); len(messages) > 0 || status != http.StatusOK || time.Now().After(end) {
			return status, answer
		}
	}
}

// failLastEntry answers 200, as SQS does when only some entries fail.
func (s *sqsServer) failLastEntry(r *http.Request, request document) (int, document) {
	entries := request["Entries"].([]any)
	status, answer, last := http.StatusOK, document{}, len(entries)-1
	request["Entries"] = entries[:last]
	if last > 0 {
		status, answer = s.forward(r, request)
	}
	answer["Failed"] = []document{{"Id": entries[last].(document)["Id"], "Code": "ThrottlingException", "SenderFault": false}}
	return status, answer
}

func (s *sqsServer) pipeline(name string) (string, map[string]files) {
	return fmt.Sprintf(`{sqs: {region: %s, queue: %s, endpoint: %q, secretRef: {name: aws}}}`, sqsRegion, name, s.endpoint), map[string]files{"aws": sqsLogin(sqsKey)}
}

func sqsLogin(key string) files {
	return files{"AWS_ACCESS_KEY_ID": key, "AWS_SECRET_ACCESS_KEY": "secret"}
}

// crash only cuts the emulator off, since it keeps its messages in memory.
func (s *sqsServer) crash(*stack.Stack) {
	s.cut.Store(true)
	time.Sleep(2 * time.Second)
	s.cut.Store(false)
}

func (s *sqsServer) refuse(*stack.Stack, string) (relent func()) {
	s.failEntries.Store(true)
	return func() { s.failEntries.Store(false) }
}

func (s *sqsServer) create(name string, attributes map[string]string) {
	_, err := s.api.CreateQueue(s.t.Context(), &sqs.CreateQueueInput{QueueName: &name, Attributes: attributes})
	must.NoError(s.t, err)
}

func (s *sqsServer) url(name string) *string {
	found, err := s.api.GetQueueUrl(s.t.Context(), &sqs.GetQueueUrlInput{QueueName: &name})
	must.NoError(s.t, err)
	return found.QueueUrl
}

func (s *sqsServer) putForeign(_ *stack.Stack, name, body string) {
	_, err := s.api.SendMessage(s.t.Context(), &sqs.SendMessageInput{QueueUrl: s.url(name), MessageBody: &body})
	must.NoError(s.t, err)
}

"""Every behaviour in which the servers differ. Scenarios ask here, never for the server's kind."""

from dataclasses import dataclass

from support.codes import Request, Response


@dataclass(frozen=True)
class Behaviour:
    # Requests of the 5.x clients that are answered with REQUEST_CODE_NOT_SUPPORTED.
    lacks: frozenset[Request]
    # The answer to a bad topic name or queue id.
    invalid_parameter: Response
    # The answer to a batch whose bodies together pass the size limit.
    oversized_batch: Response
    # The answer to a send that ignores the route, to a topic without the write bit.
    send_to_unwritable_topic: Response
    # The answer to a pull by a tag, of messages whose other tag has the same hash.
    pull_of_equal_hash: Response
    # The Go client hashes a tag outside ASCII wrongly; a broker that trusts it hides the messages.
    go_push_matches_any_tag: bool
    # SQL92 needs no enablePropertyFilter.
    sql_by_default: bool
    # SQL92 also takes ==, !=, && and ||, and a refusal names the position.
    extends_sql: bool
    # An id is listed once, and refuseConflictingConsumers keeps conflicting members out.
    guards_groups: bool
    # With accessMessageInMemoryMaxRatio=0 no queue counts as young, so a new group starts where it
    # asks to. Otherwise it replays every queue that still has its first message.
    ages_queues_by_ratio: bool
    # A time between two messages means the nearer one, rather than the later one.
    time_means_nearest: bool
    # A deleted topic takes its consumer offsets along.
    delete_drops_offsets: bool
    # Messages gain the property MSG_REGION, without which a Java 5.x consumer writes no trace.
    marks_for_trace: bool
    # A restart frees no queue lock.
    keeps_locks: bool
    # A reset reaches a push consumer that has stopped pulling.
    resets_stuck_consumers: bool
    # A reset can name a queue and an offset.
    resets_one_queue: bool
    # A reset without force moves no offset forwards.
    honours_force: bool
    # A topic can have idempotence.seconds.
    has_idempotent_topics: bool
    # The response to a binary header has a binary header.
    mirrors_header_type: bool
    # A broker that is given no name server runs its own.
    embeds_name_server: bool
    # A name server that starts late has the routes without waiting for registerNameServerPeriod.
    registers_on_reconnect: bool
    # A name server expires a silent broker after the timeout that it registered with.
    honours_heartbeat_timeout: bool
    # The TIMER_ properties hold a message back. Otherwise they mean nothing.
    has_timers: bool
    # A topic's message.type refuses other messages. Apache leaves that to its proxy.
    enforces_message_type: bool
    # A round in which no producer is asked, for immunity or for want of one, counts as a check.
    counts_unsent_checks: bool
    # Otherwise a second commit delivers again, and a verdict that crosses a check ends no checks.
    first_verdict_stands: bool

    def offset_at(self, time_ms, records):
        """The queue offset for a time that lies between two of the records."""
        before = [record for record in records if record.store_ms < time_ms][-1]
        after = records[records.index(before) + 1]
        if self.time_means_nearest and time_ms - before.store_ms <= after.store_ms - time_ms:
            return before.queue_offset
        return after.queue_offset


BEHAVIOURS = {
    "ramjet": Behaviour(
        lacks=frozenset(),
        invalid_parameter=Response.INVALID_PARAMETER,
        oversized_batch=Response.MESSAGE_ILLEGAL,
        send_to_unwritable_topic=Response.NO_PERMISSION,
        pull_of_equal_hash=Response.PULL_RETRY_IMMEDIATELY,
        go_push_matches_any_tag=True,
        sql_by_default=True,
        extends_sql=True,
        guards_groups=True,
        ages_queues_by_ratio=True,
        time_means_nearest=False,
        delete_drops_offsets=True,
        marks_for_trace=True,
        keeps_locks=True,
        resets_stuck_consumers=True,
        resets_one_queue=True,
        honours_force=True,
        has_idempotent_topics=True,
        mirrors_header_type=True,
        embeds_name_server=True,
        registers_on_reconnect=True,
        honours_heartbeat_timeout=True,
        has_timers=True,
        enforces_message_type=True,
        counts_unsent_checks=False,
        first_verdict_stands=True,
    ),
    "apache4": Behaviour(
        lacks=frozenset(
            {
                Request.GET_TOPIC_CONFIG,
                Request.GET_SUBSCRIPTIONGROUP_CONFIG,
                Request.LITE_PULL_MESSAGE,
                Request.RECALL_MESSAGE,
            }
        ),
        invalid_parameter=Response.SYSTEM_ERROR,
        oversized_batch=Response.MESSAGE_ILLEGAL,
        send_to_unwritable_topic=Response.SUCCESS,
        pull_of_equal_hash=Response.SUCCESS,
        go_push_matches_any_tag=False,
        sql_by_default=False,
        extends_sql=False,
        guards_groups=False,
        ages_queues_by_ratio=True,
        time_means_nearest=True,
        delete_drops_offsets=False,
        marks_for_trace=False,
        keeps_locks=False,
        resets_stuck_consumers=True,
        resets_one_queue=False,
        honours_force=True,
        has_idempotent_topics=False,
        mirrors_header_type=True,
        embeds_name_server=False,
        registers_on_reconnect=False,
        honours_heartbeat_timeout=False,
        has_timers=False,
        enforces_message_type=False,
        counts_unsent_checks=True,
        first_verdict_stands=False,
    ),
    "apache5": Behaviour(
        lacks=frozenset(),
        invalid_parameter=Response.INVALID_PARAMETER,
        oversized_batch=Response.SYSTEM_ERROR,
        send_to_unwritable_topic=Response.SUCCESS,
        pull_of_equal_hash=Response.SUCCESS,
        go_push_matches_any_tag=False,
        sql_by_default=False,
        extends_sql=False,
        guards_groups=False,
        ages_queues_by_ratio=False,
        time_means_nearest=False,
        delete_drops_offsets=True,
        marks_for_trace=True,
        keeps_locks=False,
        resets_stuck_consumers=False,
        resets_one_queue=True,
        honours_force=False,
        has_idempotent_topics=False,
        mirrors_header_type=False,
        embeds_name_server=False,
        registers_on_reconnect=False,
        honours_heartbeat_timeout=True,
        has_timers=True,
        enforces_message_type=False,
        counts_unsent_checks=True,
        first_verdict_stands=False,
    ),
}

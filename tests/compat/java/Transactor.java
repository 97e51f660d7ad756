import com.alibaba.fastjson.JSONObject;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.rocketmq.client.producer.LocalTransactionState;
import org.apache.rocketmq.client.producer.TransactionListener;
import org.apache.rocketmq.client.producer.TransactionMQProducer;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/** A producer of transactions, whose verdicts each message lists; see clients.py. */
final class Transactor extends Endpoint implements TransactionListener {
    private static final Map<String, LocalTransactionState> STATES = Map.of(
        "commit", LocalTransactionState.COMMIT_MESSAGE,
        "rollback", LocalTransactionState.ROLLBACK_MESSAGE,
        "unknown", LocalTransactionState.UNKNOW);

    private final TransactionMQProducer producer;
    private final List<JSONObject> checks = new ArrayList<>();
    private final Map<String, Integer> turns = new HashMap<>();

    Transactor(JSONObject options) throws Exception {
        super(options);
        producer = new TransactionMQProducer(options.getString("group"), hook);
        configureSending(producer);
        producer.setTransactionListener(this);
        producer.start();
        awaitNameServer(producer);
    }

    @Override
    Object perform(String operation, JSONObject request) throws Exception {
        return switch (operation) {
            case "send" -> send(request);
            case "checks" -> checks();
            default -> throw unknown(operation);
        };
    }

    @Override
    void close() {
        producer.shutdown();
    }

    @Override
    public LocalTransactionState executeLocalTransaction(Message message, Object unused) {
        return verdict(message, 0);
    }

    @Override
    public synchronized LocalTransactionState checkLocalTransaction(MessageExt message) {
        // Here getMsgId gives the offset id, which changes from check to check.
        String id = message.getTransactionId();
        checks.add(toJson(message).fluentPut("id", id));
        return verdict(message, turns.merge(id, 1, Integer::sum));
    }

    private synchronized List<JSONObject> checks() {
        return List.copyOf(checks);
    }

    private List<JSONObject> send(JSONObject request) throws Exception {
        List<JSONObject> results = new ArrayList<>();
        for (Object given : request.getJSONArray("messages")) {
            Message message = Producer.message(request.getString("topic"), (JSONObject) given);
            results.add(Producer.toJson(producer.sendMessageInTransaction(message, null)));
        }
        return results;
    }

    private static LocalTransactionState verdict(Message message, int turn) {
        String[] verdicts = message.getUserProperty("verdicts").split(" ");
        return STATES.get(turn < verdicts.length ? verdicts[turn] : "unknown");
    }
}

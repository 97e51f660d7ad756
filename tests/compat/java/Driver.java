import com.alibaba.fastjson.JSON;
import com.alibaba.fastjson.JSONObject;
import com.alibaba.fastjson.serializer.SerializerFeature;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executors;
import org.apache.rocketmq.client.exception.MQBrokerException;
import org.apache.rocketmq.client.exception.MQClientException;

/**
 * Lets the scenarios operate the official Java client; drivers.py describes the protocol. This
 * source compiles against both 4.9 and 5.x, so it never names a class that moved between them.
 */
public final class Driver {
    private final Map<String, Endpoint> endpoints = new ConcurrentHashMap<>();
    private final PrintStream replies = System.out;

    public static void main(String[] arguments) throws IOException {
        Driver driver = new Driver();
        System.setOut(System.err);
        var threads = Executors.newCachedThreadPool();
        var requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = requests.readLine()) != null; ) {
            JSONObject request = JSON.parseObject(line);
            threads.execute(() -> driver.serve(request));
        }
        Runtime.getRuntime().halt(0);
    }

    private void serve(JSONObject request) {
        JSONObject reply = new JSONObject().fluentPut("id", request.get("id"));
        try {
            reply.put("result", perform(request));
        } catch (Exception | LinkageError failure) {
            failure.printStackTrace();
            reply.put("error", describe(failure));
            reply.put("code", responseCode(failure));
        }
        replies.println(JSON.toJSONString(reply, SerializerFeature.DisableCircularReferenceDetect));
    }

    private Object perform(JSONObject request) throws Exception {
        String name = request.getString("name");
        String operation = request.getString("op");
        switch (operation) {
            case "open":
                endpoints.put(name, open(request));
                return null;
            case "close":
                endpoints.remove(name).close();
                return null;
            case "close_and_take":
                Endpoint subscriber = endpoints.remove(name);
                subscriber.close();
                return subscriber.perform("take", request);
            default:
                return endpoints.get(name).perform(operation, request);
        }
    }

    private static Endpoint open(JSONObject options) throws Exception {
        return switch (options.getString("role")) {
            case "producer" -> new Producer(options);
            case "transactor" -> new Transactor(options);
            case "push" -> new Subscriber.Push(options);
            case "lite" -> new Subscriber.Lite(options);
            case "pull" -> new Puller(options);
            case "admin" -> new Admin(options);
            case "mqadmin" -> new Mqadmin(options);
            default -> throw new IllegalArgumentException("unknown role in " + options);
        };
    }

    private static String describe(Throwable failure) {
        Throwable cause = failure.getCause();
        return cause == null ? failure.toString() : failure + " <- " + describe(cause);
    }

    /** The code of the innermost exception that has one, which is the server's own. */
    private static Integer responseCode(Throwable failure) {
        Integer code = null;
        for (Throwable cause = failure; cause != null; cause = cause.getCause()) {
            if (cause instanceof MQBrokerException refusal) {
                code = refusal.getResponseCode();
            } else if (cause instanceof MQClientException refusal && refusal.getResponseCode() > 0) {
                code = refusal.getResponseCode();
            }
        }
        return code;
    }
}

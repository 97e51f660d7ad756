import com.alibaba.fastjson.JSON;
import com.alibaba.fastjson.JSONArray;
import com.alibaba.fastjson.JSONObject;
import com.alibaba.fastjson.serializer.SerializerFeature;
import java.lang.reflect.Method;
import java.lang.reflect.Type;
import java.util.Arrays;
import java.util.List;
import java.util.Set;
import org.apache.rocketmq.client.impl.MQClientManager;
import org.apache.rocketmq.common.MQVersion;
import org.apache.rocketmq.common.TopicConfig;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.tools.admin.DefaultMQAdminExt;

/** The library behind mqadmin and the Dashboard. */
final class Admin extends Endpoint {
    private final DefaultMQAdminExt admin;

    Admin(JSONObject options) throws Exception {
        super(options);
        admin = new DefaultMQAdminExt(hook, TIMEOUT_MS);
        configure(admin);
        admin.start();
        awaitNameServer(admin);
    }

    @Override
    Object perform(String operation, JSONObject request) throws Exception {
        String topic = request.getString("topic");
        String broker = request.getString("broker");
        switch (operation) {
            case "create_topic" -> admin.createAndUpdateTopicConfig(broker, new TopicConfig(topic,
                request.getIntValue("read"), request.getIntValue("write"), request.getIntValue("perm")));
            case "delete_topic" -> deleteTopic(topic, broker, request.getString("cluster"));
            case "topics" -> {
                return admin.fetchAllTopicList().getTopicList();
            }
            case "system_topics" -> {
                return MQClientManager.getInstance().getOrCreateMQClientInstance(admin)
                    .getMQClientAPIImpl().getSystemTopicList(TIMEOUT_MS).getTopicList();
            }
            case "tracks" -> {
                JSONObject tracks = new JSONObject();
                admin.messageTrackDetail(admin.viewMessage(topic, request.getString("message_id")))
                    .forEach(track -> tracks.put(track.getConsumerGroup(), track.getTrackType().name()));
                return tracks;
            }
            case "query" -> {
                return admin.queryMessage(topic, request.getString("key"), request.getIntValue("count"),
                    request.getLongValue("begin"), request.getLongValue("end"))
                    .getMessageList().stream().map(Endpoint::toJson).toList();
            }
            case "invoke" -> {
                return invoke(request.getString("method"), request.getJSONArray("arguments"));
            }
            default -> throw unknown(operation);
        }
        return null;
    }

    @Override
    void close() {
        admin.shutdown();
    }

    private void deleteTopic(String topic, String broker, String cluster) throws Exception {
        admin.deleteTopicInBroker(Set.of(broker), topic);
        Set<String> namesrvs = Set.of(options.getString("namesrv").split(";"));
        // The release lines disagree on the order of the last two parameters.
        if (MQVersion.getVersionDesc(MQVersion.CURRENT_VERSION).startsWith("V4")) {
            admin.deleteTopicInNameServer(namesrvs, topic, cluster);
        } else {
            admin.deleteTopicInNameServer(namesrvs, cluster, topic);
        }
    }

    /** Calls the one method of that name and arity, and returns its result as JSON text. */
    private String invoke(String name, JSONArray given) throws ReflectiveOperationException {
        List<Method> methods = Arrays.stream(admin.getClass().getMethods())
            .filter(method -> method.getName().equals(name) && method.getParameterCount() == given.size())
            .toList();
        if (methods.size() != 1) {
            throw new NoSuchMethodException(name + " matches " + methods);
        }
        Type[] types = methods.get(0).getGenericParameterTypes();
        Object[] arguments = new Object[types.length];
        Arrays.setAll(arguments, i -> JSON.parseObject(JSON.toJSONString(given.get(i)), types[i]));
        Object result = methods.get(0).invoke(admin, arguments);
        return JSON.toJSONString(result instanceof MessageExt message ? toJson(message) : result,
            SerializerFeature.DisableCircularReferenceDetect);
    }
}

import com.google.gson.Gson;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.Map;
import org.apache.hadoop.hive.metastore.HiveMetaStoreClient;
import org.apache.hadoop.hive.metastore.conf.MetastoreConf;

/** Writes a table and its partitions as Hive's own client reads them: DATABASE TABLE JSON_FILE. */
public class DescribeTable {
  public static void main(String[] arguments) throws Exception {
    try (HiveMetaStoreClient client = new HiveMetaStoreClient(MetastoreConf.newMetastoreConf())) {
      Map<String, Object> found =
          Map.of(
              "table", client.getTable(arguments[0], arguments[1]),
              "partitions", client.listPartitions(arguments[0], arguments[1], (short) -1));
      Files.writeString(Paths.get(arguments[2]), new Gson().toJson(found));
    }
  }
}

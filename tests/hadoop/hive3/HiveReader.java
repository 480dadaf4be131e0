import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.File;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat;
import org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe;
import org.apache.hadoop.hive.serde2.objectinspector.ListObjectInspector;
import org.apache.hadoop.hive.serde2.objectinspector.MapObjectInspector;
import org.apache.hadoop.hive.serde2.objectinspector.ObjectInspector;
import org.apache.hadoop.hive.serde2.objectinspector.PrimitiveObjectInspector;
import org.apache.hadoop.hive.serde2.objectinspector.StructField;
import org.apache.hadoop.hive.serde2.objectinspector.StructObjectInspector;
import org.apache.hadoop.mapred.FileSplit;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapred.Reporter;

/** Prints the rows of Parquet files as Hive reads them: NAMES TYPES FILE..., a JSON line a file. */
public class HiveReader {
  public static void main(String[] arguments) throws Exception {
    JobConf job = new JobConf();
    Properties table = new Properties();
    table.setProperty("columns", arguments[0]);
    table.setProperty("columns.types", arguments[1]);
    table.forEach((name, value) -> job.set((String) name, (String) value));
    ParquetHiveSerDe serde = new ParquetHiveSerDe();
    serde.initialize(job, table);
    for (String name : Arrays.copyOfRange(arguments, 2, arguments.length)) {
      File file = new File(name);
      FileSplit split = new FileSplit(new Path(file.toURI()), 0, file.length(), new String[0]);
      var reader = new MapredParquetInputFormat().getRecordReader(split, job, Reporter.NULL);
      var row = reader.createValue();
      List<Object> rows = new ArrayList<>();
      while (reader.next(null, row)) {
        rows.add(plain(serde.deserialize(row), serde.getObjectInspector()));
      }
      System.out.write(new ObjectMapper().writeValueAsBytes(rows));
      System.out.println();
    }
  }

  private static Object plain(Object value, ObjectInspector type) {
    if (value == null) {
      return null;
    } else if (type instanceof StructObjectInspector struct) {
      Map<String, Object> members = new LinkedHashMap<>();
      for (StructField field : struct.getAllStructFieldRefs()) {
        Object member = struct.getStructFieldData(value, field);
        members.put(field.getFieldName(), plain(member, field.getFieldObjectInspector()));
      }
      return members;
    } else if (type instanceof ListObjectInspector list) {
      ObjectInspector item = list.getListElementObjectInspector();
      List<?> items = list.getList(value);
      return items == null ? null : items.stream().map(it -> plain(it, item)).toList();
    } else if (type instanceof MapObjectInspector map) {
      Map<?, ?> entries = map.getMap(value);
      return entries == null ? null : entries.entrySet().stream().map(it -> Arrays.asList(
          plain(it.getKey(), map.getMapKeyObjectInspector()),
          plain(it.getValue(), map.getMapValueObjectInspector()))).toList();
    }
    Object scalar = ((PrimitiveObjectInspector) type).getPrimitiveJavaObject(value);
    if (scalar instanceof byte[] bytes) {
      return HexFormat.of().formatHex(bytes);
    } else if (!(scalar instanceof Number || scalar instanceof Boolean)) {
      return scalar == null ? null : scalar.toString();
    }
    return scalar instanceof Float number ? number.doubleValue() : scalar;
  }
}

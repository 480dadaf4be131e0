# Prints, for each expression on standard input, what it gives in a record_transformer.
%w[base64 cgi digest json openssl time uri].each { |name| require name }
$VERBOSE = nil
# A generated product of a string and a large number must fail, and not fill the machine.
Process.setrlimit(:DATA, 1 << 30)
abort "this needs Ruby 3.4" unless RUBY_VERSION.start_with?("3.4.")

# The one difference that is meant.
class NilClass
  def [](*) = nil
end

RECORD = Marshal.dump(eval(File.binread(File.join(__dir__, "record.rb")).force_encoding("UTF-8")))

def run(code)
  record = Marshal.load(RECORD)
  time = Time.at(1_715_938_867, 123_456_789, :nsec)
  tag = +"app.web.eu"
  tag_parts = %w[app web eu]
  tag_prefix = %w[app app.web app.web.eu]
  tag_suffix = %w[app.web.eu web.eu eu]
  eval("[(#{code})].inspect")
rescue SyntaxError
  "refused"
rescue StandardError
  "raises"
end

$stdin.each_line(chomp: true) { |code| puts run(code.force_encoding("UTF-8")) }
